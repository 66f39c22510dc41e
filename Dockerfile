# The image that a compiled pipeline's tasks run in.
FROM python:3.11-slim
COPY pyproject.toml README.md LICENSE requirements.lock /opt/lakewright/
COPY src /opt/lakewright/src
RUN pip install --no-cache-dir --require-hashes --no-deps -r /opt/lakewright/requirements.lock \
 && pip install --no-cache-dir --no-deps --no-build-isolation /opt/lakewright
