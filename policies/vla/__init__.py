"""Vision-language-action models: a pretrained backbone, and a head that attends to it."""
