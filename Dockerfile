# The image that a compiled pipeline's tasks run in.
FROM python:3.11-slim
RUN apt-get update && apt-get install -y --no-install-recommends git && rm -rf /var/lib/apt/lists
COPY pyproject.toml README.md LICENSE requirements.lock /opt/lakewright/
COPY src /opt/lakewright/src
RUN pip install --no-cache-dir --require-hashes --no-deps -r /opt/lakewright/requirements.lock \
 && pip install --no-cache-dir --no-deps --no-build-isolation /opt/lakewright
