from lakewright.cli.main import main

main()
