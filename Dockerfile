FROM python:3.11-slim AS build
WORKDIR /source
COPY pyproject.toml constraints.txt README.md ./
COPY daemon daemon
COPY strategies strategies
RUN python -m venv /opt/tickpaper \
    && /opt/tickpaper/bin/pip install --no-cache-dir -c constraints.txt '.[notify]' \
    && rm -rf /opt/tickpaper/lib/*/site-packages/pandas/tests /opt/tickpaper/lib/*/site-packages/numba/tests
# numba's cache goes by file times, and an image keeps only their whole seconds.
RUN find /opt/tickpaper/lib/*/site-packages/tickpaper* -name '*.py' -exec touch -d "@$(date +%s)" {} + \
    && /opt/tickpaper/bin/python -m compileall -q /opt/tickpaper/lib/*/site-packages/tickpaper*
# A short simulated run compiles the kernels.
RUN NUMBA_CACHE_DIR=/var/cache/tickpaper /opt/tickpaper/bin/tickpaper demo --seconds 10 --listen 127.0.0.1:0

FROM python:3.11-slim
RUN useradd --uid 10001 --no-create-home tickpaper && install -d -o tickpaper -m 0700 /var/lib/tickpaper
COPY --from=build /opt/tickpaper /opt/tickpaper
# Writable, since another kind of processor makes numba compile again.
COPY --from=build --chown=10001 /var/cache/tickpaper /var/cache/tickpaper
COPY docker/config.toml /etc/tickpaper/config.toml
ENV PATH=/opt/tickpaper/bin:$PATH NUMBA_CACHE_DIR=/var/cache/tickpaper
USER 10001
WORKDIR /etc/tickpaper
VOLUME /var/lib/tickpaper
EXPOSE 9464
HEALTHCHECK --start-period=2m CMD ["python", "-c", "from http.client import HTTPConnection; c = HTTPConnection('127.0.0.1', 9464, timeout=5); c.request('GET', '/healthz'); raise SystemExit(c.getresponse().status != 200)"]
ENTRYPOINT ["tickpaper"]
CMD ["run"]
