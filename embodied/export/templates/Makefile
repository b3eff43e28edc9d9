# make CRAZYFLIE_BASE=/path/to/crazyflie-firmware
ifndef CRAZYFLIE_BASE
$(error Give the firmware's source: make CRAZYFLIE_BASE=/path/to/crazyflie-firmware)
endif

OOT := $(CURDIR)
.DEFAULT_GOAL := all
include $(CRAZYFLIE_BASE)/tools/make/oot.mk
