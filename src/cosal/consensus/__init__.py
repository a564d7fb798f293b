"""The default method uses DINOv2 features, consensus across the group, and a small trained decoder."""
