"""The same job by other means: python -m benchmarks.rivals mapie|script SCORE CAL TEST OUT

Both read with pandas and write the same file as `cp predict`, with no loop over rows.
"""

import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq


def mapie_sets(cal, labels, test, score):
    from mapie.classification import SplitConformalClassifier
    from sklearn.base import BaseEstimator, ClassifierMixin

    class Saved(ClassifierMixin, BaseEstimator):
        """MAPIE wants a model, so this one hands back the saved probabilities."""

        def fit(self, probs, labels):
            self.classes_, self.n_features_in_ = np.arange(probs.shape[1]), probs.shape[1]
            return self

        def predict_proba(self, probs):
            return probs

        def predict(self, probs):
            return probs.argmax(axis=1)

    model = SplitConformalClassifier(Saved().fit(cal, labels), 0.9, score, random_state=0)
    options = {"include_last_label": "randomized"} if score == "aps" else {}
    return model.conformalize(cal, labels).predict_set(test, options)[1][:, :, 0]


def script_sets(cal, labels, test, score):
    scores = np.sort(1 - cal[np.arange(len(cal)), labels].astype(float))
    return 1 - test.astype(float) <= scores[int(np.ceil((len(cal) + 1) * 0.9)) - 1]


def main(rival, score, cal_file, test_file, output):
    cal, test = pd.read_parquet(cal_file), pd.read_parquet(test_file)
    columns = [name for name in cal if name.startswith("p_")]
    names = pd.Index([name[2:] for name in columns])
    find = {"mapie": mapie_sets, "script": script_sets}[rival]
    members = find(
        cal[columns].to_numpy(), names.get_indexer(cal["label"]), test[columns].to_numpy(), score
    )
    sizes = members.sum(axis=1)
    classes = pa.array(names.tolist()).take(np.nonzero(members)[1])
    sets = pa.ListArray.from_arrays(np.append(0, sizes.cumsum()), classes)
    pq.write_table(
        pa.table({"id": test["id"], "set": sets, "set_size": sizes, "refer": sizes != 1}), output
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
