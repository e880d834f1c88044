name: check
on: [push, pull_request]
permissions:
  contents: read
jobs:
  check:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      # Graft is not on the package index, so it is never installed by name alone.
      - name: Install Graft
        env:
          GRAFT_SOURCE: ${{ vars.GRAFT_SOURCE }}
        run: pip install "grafthost @ ${GRAFT_SOURCE:?set this repository variable to the git+https URL of Graft}"
      - name: Load the repo, and run its tests and evals, as a host would
        run: graft check .
