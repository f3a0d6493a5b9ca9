FROM python:3.12-slim

# The default build of PyTorch adds several gigabytes for CUDA.
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
RUN pip install --no-cache-dir --index-url "$TORCH_INDEX" torch==2.13.0
COPY . /source
RUN pip install --no-cache-dir /source && useradd --create-home unbraid

USER unbraid
WORKDIR /home/unbraid
# Fetches the text encoder and compiles the model, so that a container starts at once and without huggingface.co.
RUN python -c "from disentangle import Disentangler; Disentangler.load().step" && mkdir -p .local/share/unbraid
VOLUME /home/unbraid/.local/share/unbraid

ENV UNBRAID_HOST=0.0.0.0
EXPOSE 3000
HEALTHCHECK CMD ["python", "-c", "import urllib.request as web; web.urlopen('http://127.0.0.1:3000/healthz')"]
ENTRYPOINT ["unbraid"]
CMD ["run"]
