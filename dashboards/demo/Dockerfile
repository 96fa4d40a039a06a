FROM python:3.11.7-slim
WORKDIR /cachemeter
COPY . .
RUN pip install --no-cache-dir ".[demo]"
USER nobody
CMD ["python", "-u", "dashboards/demo/traffic.py"]
