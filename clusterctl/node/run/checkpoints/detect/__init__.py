"""Finding the saves in the job's folder, and pinning each once it is finished. watcher.py drives the rest."""
