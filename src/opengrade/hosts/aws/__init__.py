"""AWS: DynamoDB, S3, SQS, Step Functions and EventBridge."""
