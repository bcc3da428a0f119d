"""From a folder of documents to questions with their references and passages."""
