"""What every measurement is made of: throwaway stores, real processes and a record of arrivals."""
