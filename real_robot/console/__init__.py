"""The browser console: one page, and one websocket that carries everything."""
