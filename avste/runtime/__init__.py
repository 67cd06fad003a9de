"""What depends on the machine and the process: hardware, several processes and seeds."""
