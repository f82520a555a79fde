FROM python:3.13-slim

RUN --mount=type=bind,target=/src pip install --no-cache-dir "/src[monitor,mysql]"

RUN useradd --create-home --uid 1000 cbmq
COPY --chown=cbmq examples /home/cbmq/examples
WORKDIR /home/cbmq/examples
USER cbmq

CMD ["sh", "serve.sh"]
