FROM python:3.11-slim AS build
# Add `bedrock` or `vertex`, with a comma, for a model in that cloud.
ARG EXTRAS=scale
COPY . /source
RUN python -m venv /opt/agentui \
 && /opt/agentui/bin/pip install --no-cache-dir --constraint /source/requirements-indirect.txt "/source[${EXTRAS}]"

FROM python:3.11-slim
# git says which files a repository ignores. The processes of a cluster that was killed need an init to collect them.
RUN apt-get update \
 && apt-get install --yes --no-install-recommends git tini \
 && rm -rf /var/lib/apt/lists/* \
 && useradd --uid 1000 --create-home agentui \
 && install --directory --owner agentui --mode 700 /data
COPY --from=build /opt/agentui /opt/agentui
ENV PATH=/opt/agentui/bin:$PATH AGENTUI_DATA=/data
USER 1000
WORKDIR /home/agentui
VOLUME /data
EXPOSE 8000
HEALTHCHECK --start-period=30s \
  CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/healthz?only=web', timeout=10)"]
ENTRYPOINT ["tini", "--", "agentui"]
CMD ["serve", "--host", "0.0.0.0"]
