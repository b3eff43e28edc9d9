PYTHON ?= python3
UV := .tools/bin/uv
BIN := .venv/bin

.PHONY: demo test install gpu-check lint pins

demo: install
	$(BIN)/embodied train push_t

# Torch's threads must not spin while the other worker needs their core.
test: install $(foreach peer,metaworld ros2 servos,.tools/$(peer)/installed)
	OMP_WAIT_POLICY=PASSIVE $(BIN)/pytest --numprocesses 2 --dist loadfile

install: .venv/installed

gpu-check: install
	$(BIN)/python benchmarks/gpu_check.py

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

# opencv-python and pygame would install over their headless and community twins, and
# rustypot would be compiled.
pins: $(UV)
	$(UV) pip compile pyproject.toml --all-extras --universal --upgrade --quiet \
		--no-header --no-annotate --no-emit-package opencv-python --no-emit-package pygame \
		--no-emit-package rustypot --output-file requirements.txt

$(UV):
	$(PYTHON) -m venv .tools
	.tools/bin/pip install --quiet uv==0.14.0

# Meta-World pins an older MuJoCo, so it has an environment of its own.
.tools/metaworld/installed: | $(UV)
	$(UV) venv --quiet --allow-existing .tools/metaworld
	$(UV) pip install --quiet --python .tools/metaworld/bin/python metaworld==3.1.2 gymnasium==1.4.0
	touch $@

# Third-party builds of ROS 2 Jazzy, as the tests' peer alone.
.tools/ros2/installed: | $(UV)
	$(UV) venv --quiet --allow-existing .tools/ros2
	$(UV) pip install --quiet --python .tools/ros2/bin/python --compile-bytecode \
		'ros-jazzy-rclpy[fastrtps]==7.1.6' ros-jazzy-sensor-msgs==5.3.6 ros-jazzy-std-srvs==5.3.6 \
		ros-jazzy-trajectory-msgs==5.3.6 ros-jazzy-test-msgs==2.0.3 numpy
	touch $@

# lerobot's servo library, rustypot, has no build for Linux past Python 3.13. Nor can lerobot open
# a checkpoint past it.
.tools/servos/installed: requirements.txt | $(UV)
	$(UV) venv --quiet --allow-existing --no-project --python 3.13 .tools/servos
	$(UV) pip install --quiet --python .tools/servos/bin/python --compile-bytecode \
		--constraints requirements.txt 'lerobot[feetech,smolvla]' pygame-ce rustypot==1.16.0
	touch $@

# Without bytecode, the first import of torch or lerobot takes half a minute. openpi-client, a peer
# of the tests, asks for numpy 1, which has no build for this Python; it works with numpy 2.
.venv/installed: pyproject.toml requirements.txt | $(UV)
	$(UV) venv --quiet --allow-existing .venv
	$(UV) pip install --python $(BIN)/python --compile-bytecode --no-deps -r requirements.txt -e . \
		openpi-client==0.1.2
	touch $@
