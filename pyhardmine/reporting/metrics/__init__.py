"""The measurements in a report. The structs here define its JSON files."""
