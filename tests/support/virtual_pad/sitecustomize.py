"""Plugs one of SDL's virtual gamepads into this process. The file in $PAD says what is pressed."""

import ctypes
import json
import os
from pathlib import Path

import pygame
from pygame._sdl2 import controller

GAME_CONTROLLER, AXES, BUTTONS = 1, 6, 15
sdl = ctypes.CDLL(next(Path(pygame.__file__).parents[1].glob("pygame_ce.libs/libSDL2-2*")))
sdl.SDL_JoystickOpen.restype = ctypes.c_void_p
start, get_events, pads = controller.init, pygame.event.get, []


def plug_in():
    start()
    pads.append(sdl.SDL_JoystickOpen(sdl.SDL_JoystickAttachVirtual(GAME_CONTROLLER, AXES, BUTTONS)))


def press():
    state, pad = json.loads(Path(os.environ["PAD"]).read_bytes()), ctypes.c_void_p(pads[0])
    if state is None:
        sdl.SDL_JoystickDetachVirtual(0)
    else:
        sdl.SDL_JoystickSetVirtualAxis(pad, pygame.CONTROLLER_AXIS_LEFTY, state.get("stick", 0))
        sdl.SDL_JoystickSetVirtualButton(pad, pygame.CONTROLLER_BUTTON_Y, state.get("y", 0))
    return get_events()


controller.init, pygame.event.get = plug_in, press
