from labels import known_labels


def test_labels_are_lower_case():
    assert all(label == label.lower() for label in known_labels())
