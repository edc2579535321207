from soda_state.launcher import main

main()
