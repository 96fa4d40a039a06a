"""Bills and chances on real production traces."""
