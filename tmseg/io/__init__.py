"""Files in and out: images, label maps, truth and artifacts."""
