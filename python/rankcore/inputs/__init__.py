"""Opening what users pass as losses: files, folders of shards, stores and data frames."""
