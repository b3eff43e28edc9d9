"""Policies for boards: C, Crazyflie firmware and ONNX. Each export checks itself against torch."""
