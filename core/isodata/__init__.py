"""What ISODATA measures of its clusters, and where its default thresholds come from."""
