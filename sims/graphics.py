"""What to tell users who lack a graphics driver."""

GL_HINT = (
    "Without a screen, set MUJOCO_GL=egl. On Debian or Ubuntu without a GPU driver, also run: "
    "apt install libegl1 libegl-mesa0 libgl1 libgl1-mesa-dri libopengl0"
)
VULKAN_HINT = (
    "ManiSkill needs Vulkan, even for state observations. Install libvulkan1 and your GPU's "
    "driver. Without a GPU, install mesa-lavapipe from conda-forge, and point VK_ICD_FILENAMES at "
    "its share/vulkan/icd.d/lvp_icd.*.json. That driver fails to load after the system's own X "
    "libraries, so open ManiSkill before lerobot's videos or MuJoCo's GL."
)
