from cosal.cli import main

main()
