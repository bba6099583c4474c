"""The maximum-entropy boundary tagger, and closed regions from boundaries."""
