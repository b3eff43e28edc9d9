"""A policy on one machine and a robot on another, over openpi's websocket protocol."""
