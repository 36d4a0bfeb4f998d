-- The month so far. Each result goes to the step's log, and the last single row becomes its outputs.
select category, count(*) as orders, sum(quantity) as pieces, printf('%.2f', sum(amount)) as revenue
from cube_sales
where day between date(:run_date, 'start of month') and :run_date
group by category
order by sum(amount) desc;

select count(*) as orders, printf('%.2f', sum(amount)) as revenue
from cube_sales
where day between date(:run_date, 'start of month') and :run_date;
