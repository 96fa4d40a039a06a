FROM python:3.11.7-slim
WORKDIR /cachemeter
COPY . .
# A new volume takes its owner from the folder that it is mounted on.
RUN pip install --no-cache-dir ".[serve]" && install --directory --owner=nobody /records
USER nobody
ENTRYPOINT ["cachemeter", "serve", "--host=0.0.0.0", "--record=/records"]
