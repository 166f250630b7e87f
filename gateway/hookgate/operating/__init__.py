"""What an operator sees and does. The console, the commands and the alerts all use this."""
