url: http://127.0.0.1:8400/ask
headers: {Authorization: "Bearer ${APP_TOKEN}"}
body: {question: "{{input}}"}
response: {actual_output: answer.text, documents: "sources[]"}
