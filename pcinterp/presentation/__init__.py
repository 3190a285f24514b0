"""All that people look at, made from a ``Result`` alone.

- ``report``, ``comparison`` and ``explanation`` are what users hold.
- ``runs``, ``differences`` and ``lineup`` pool training seeds and pair networks; ``published`` has the paper's figures.
- ``about``, ``findings``, ``answers`` and ``contrasts`` make sentences, in the ``wording`` that everything shares.
- ``tables`` and ``comparison_tables`` fill a ``table``, which writes itself as text, Markdown, ``latex`` or HTML.
- ``figures`` has the matplotlib figures, ``views`` the data of the 3D view, and ``ply`` the coloured files.
- ``report_page`` and ``comparison_page`` put them together, through ``html`` and ``templates``.
"""
