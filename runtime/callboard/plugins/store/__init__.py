"""The plugin store: installed marketplaces, their snapshots, trust and requirements."""
