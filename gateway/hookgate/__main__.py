from hookgate.cli import main

main(prog_name="hookgate")
