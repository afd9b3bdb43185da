"""The monitor and a plan in other libraries' training loops. Each module imports its library."""
