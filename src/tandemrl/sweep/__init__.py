"""Running jobs: finding their folders, sharing their work, and launching them. A single run is one job."""
