FROM python:3.11-slim AS build
# For example: --build-arg EXTRAS='[embeddings]'
ARG EXTRAS=""
COPY . /source
RUN python -m venv /opt/ctxstream \
    && /opt/ctxstream/bin/pip install --no-cache-dir --constraint /source/constraints.txt "/source${EXTRAS}"

FROM python:3.11-slim
RUN useradd --create-home --uid 10001 ctxstream
COPY --from=build /opt/ctxstream /opt/ctxstream
ENV PATH="/opt/ctxstream/bin:$PATH" PYTHONUNBUFFERED=1 CTXSTREAM_HOST=0.0.0.0
USER 10001
WORKDIR /home/ctxstream
EXPOSE 8000
ENTRYPOINT ["ctxstream"]
CMD ["worker", "--port", "8000"]
