from perflab.cli.entry import main

main()
