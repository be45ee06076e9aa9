"""The grid of tables.py in scikit-learn: the same networks, rows, batches and epochs."""

import sys

import numpy as np
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from tables import GRID, GRID_BATCH, GRID_FOLDS

path, epochs = sys.argv[1], int(sys.argv[2])
table = np.loadtxt(path, np.float32, delimiter=",", skiprows=1)  # float32, as in mlplab
x, _, y, _ = train_test_split(
    table[:, :-1], table[:, -1], test_size=0.2, stratify=table[:, -1], random_state=0
)
mlp = MLPClassifier(batch_size=GRID_BATCH, max_iter=epochs, n_iter_no_change=epochs, random_state=0)
sizes, activations, rates = GRID.values()
grid = {
    "mlp__hidden_layer_sizes": [tuple(map(int, size.split("x"))) for size in sizes],
    "mlp__activation": [name.replace("sigmoid", "logistic") for name in activations],
    "mlp__learning_rate_init": list(map(float, rates)),
}
pipeline = Pipeline([("scale", StandardScaler()), ("mlp", mlp)])
search = GridSearchCV(pipeline, grid, cv=GRID_FOLDS, n_jobs=-1, refit=False)
print(search.fit(x, y).best_score_)
