"""What an analysis found, how it is pooled, and how it is stored. It knows nothing of pages or networks."""
