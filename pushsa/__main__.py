from pushsa.cli.app import main

main()
