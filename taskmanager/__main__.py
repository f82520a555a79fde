from taskmanager.cli import main

main()
