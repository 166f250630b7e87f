# Built from your project's directory. Its requirements.txt names hookgate, with the extra
# `postgres`, and what handlers import.
FROM python:3.15-slim
WORKDIR /app
COPY requirements.txt .
RUN pip install --no-cache-dir -r requirements.txt && useradd --system hookgate
COPY . .
USER hookgate
ENTRYPOINT ["hookgate"]
