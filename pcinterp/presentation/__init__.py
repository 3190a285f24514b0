"""Tables, figures, pages and W&B panels. All of it reads only a ``Report``."""
