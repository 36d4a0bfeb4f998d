"""The files of connections: on SFTP servers, in S3 buckets and in folders."""
