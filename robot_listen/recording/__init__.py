"""What `live --record` stores."""
