# The image that Graft's Docker sandbox starts. The worker, the repo and its packages are mounted
# at launch, so any glibc image with python3 serves as the base.
ARG BASE=python:3.11-slim
FROM ${BASE}

USER 65534:65534
ENTRYPOINT []
