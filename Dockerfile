# Two images: `--target anchor` and `--target server`. Neither holds torch.
FROM python:3.12-slim AS build-anchor
RUN python -m venv /opt/crossfix
COPY . /src
RUN /opt/crossfix/bin/pip install --no-cache-dir /src

FROM build-anchor AS build-server
RUN /opt/crossfix/bin/pip install --no-cache-dir "/src[server]"

FROM python:3.12-slim AS base
# 1883 is also the user of the Mosquitto image, so the broker can read the credentials that are made here.
RUN groupadd --gid 1883 crossfix && useradd --uid 1883 --gid 1883 --no-create-home crossfix \
    && install -d -o 1883 -g 1883 /history /credentials/anchors /credentials/broker /credentials/database /credentials/server
COPY --chown=1883:1883 crossfix/demo_site /site
ENV PATH=/opt/crossfix/bin:$PATH PYTHONUNBUFFERED=1
USER 1883:1883

FROM base AS anchor
COPY --from=build-anchor /opt/crossfix /opt/crossfix
CMD ["crossfix", "--help"]

FROM base AS server
# Deleting a tag makes a temporary copy of the history, which may not fit in a /tmp that is held in memory.
ENV SQLITE_TMPDIR=/history
COPY --from=build-server /opt/crossfix /opt/crossfix
CMD ["crossfix", "--help"]
