"""Arrays in, pictures out. Each figure is drawn once, for the report, TensorBoard and `explain`.

Import the modules by name: matplotlib is slow to load, and training needs only `pixels`.
"""
