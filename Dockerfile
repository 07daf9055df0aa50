FROM python:3.13-slim

ENV COVEY_CACHE_DIR=/var/cache/covey PYTHONUNBUFFERED=1
RUN useradd --system --create-home --uid 10001 covey && install -d -o covey /var/cache/covey /data

COPY . /src
RUN pip install --no-cache-dir --constraint /src/constraints.txt /src && rm -r /src

USER covey
WORKDIR /home/covey
RUN covey compile

ENV COVEY_HOST=0.0.0.0 COVEY_DATA_DIR=/data
EXPOSE 8000
HEALTHCHECK --interval=10s --start-period=30s \
    CMD ["python", "-c", "import urllib.request; urllib.request.urlopen('http://localhost:8000/healthz', timeout=5)"]
ENTRYPOINT ["covey"]
CMD ["serve"]
